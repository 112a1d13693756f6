"""The random choices of one script, and the one place where it may go wrong."""

import random


class Draw(random.Random):
    """Mistakes have their own source of chance, so a wrong script is the right one but for one."""

    def __init__(self, seed, wrong_at=None):
        super().__init__(seed)
        self._wrong_at, self._noise = wrong_at, random.Random(f"mistake {seed}")
        # The kind of each place so far where a mistake could be planted.
        self.places = []
        self.features = set()
        # The classes and functions that go above the script's body.
        self.definitions = []
        # Whether the source tells every shape, so that no mistake may be missed.
        self.is_known = True

    def pick(self, topic, names):
        name = self.choice(names.split())
        self.features.add(f"{topic} {name}")
        return name

    def maybe(self, feature, chance):
        if taken := self.random() < chance:
            self.features.add(feature)
        return taken

    def define(self, text):
        self.definitions += [text] * (text not in self.definitions)

    def slip(self, kind, right, *wrong):
        """Return what is right, unless this is the place of the mistake."""
        self.places.append(kind)
        return self._noise.choice(wrong) if len(self.places) - 1 == self._wrong_at else right

    def size(self, kind, right):
        return self.slip(kind, right, right + 1, right * 2, max(right - 1, 1), 1)

    def shape(self, kind, right):
        """Many of the wrong ones are harmless, where Keras is lenient, and must get no error."""
        wrong = [(*right, 1), (1, *right), (*right, 2)]
        if right:
            wrong += [right[:-1], right[::-1], (*right[:-1], right[-1] + 1), (*right[:-1], 1)]
            wrong += [(right[0] + 1, *right[1:])]
        return self.slip(kind, right, *wrong)
