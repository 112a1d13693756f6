"""What the evaluations of one check share, above all the proofs of its models."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from mathflow import limits
from mathflow.check import proving
from mathflow.check.evaluator import Evaluator, Mode
from mathflow.check.expansion import Expansion
from mathflow.check.interpreter import Interpreter
from mathflow.check.state.frames import Frame
from mathflow.check.state.literal_uses import LiteralUses
from mathflow.check.state.observations import Context
from mathflow.check.state.scopes import Class
from mathflow.check.state.store import UNBOUND, Store
from mathflow.check.state.switches import Switch
from mathflow.check.state.values import Function, Instance, Value


class _Proof(NamedTuple):
    expansion: Expansion
    # The instance that a method was proved for, unless its class describes every one.
    example: Instance | None


class BaseSession:
    """What the evaluations of one check, or of one live model, share."""

    def __init__(self, reuses_proofs: bool = False) -> None:
        # The calls that a proof answers are missing from the logs, which the compiler needs whole.
        self.reuses_proofs = reuses_proofs
        self.expansions: dict[Function, Expansion | None] = {}
        # The last proof of each model. None while it is made.
        self.proofs: dict[Function, _Proof | None] = {}
        self._depth = 0

    def poll(self) -> None:
        """Raise if the check should be given up. Evaluations call this every few steps."""

    def defined(self, function: Function, ev: Evaluator, promoted: bool = False) -> None:
        """Learn of a `def` that plain code ran, or that it later `promoted` to a model."""

    def constructed(self, instance: Instance, ev: Evaluator) -> None:
        """Learn of an instance that was made."""

    def example_of(self, cls: Class, ev: Evaluator) -> Instance | None:
        return None

    def may_be_given_variables(self, model: Function) -> bool:
        """Tell whether calls that the model's own file does not show may pass it variables."""
        return False

    def tensorflow_has(self, name: str) -> bool:
        """Tell whether a name that the catalogue lacks exists after all."""
        return False

    def switch_at_start(self, switch: Switch, ev: Evaluator) -> Value:
        """Return what a global switch holds when an evaluation starts."""
        return switch.default

    def evaluator(self, bottom: Frame) -> Evaluator:
        """Return an evaluator for plain code, which works in the store of the frame's scope."""
        return Interpreter(self, bottom, bottom.scope.store or Store(), Mode.PLAIN, LiteralUses())

    def outside(
        self, function: Function, mode: Mode = Mode.PLAIN, literal_uses: LiteralUses | None = None
    ) -> Evaluator:
        """Return an evaluator that stands where a function is defined, with a store of its own."""
        bottom = Frame(function.source, function.scope, Context(None, native=True))
        return Interpreter(self, bottom, Store(), mode, literal_uses or LiteralUses())

    @property
    def too_deep(self) -> bool:
        return self._depth >= limits.MODEL_DEPTH

    def expand(self, function: Function) -> Expansion | None:
        """Return a model's expansion, made once. None while it is being made, as in recursion."""
        if function not in self.expansions and not self.too_deep:
            self.expansions[function] = None
            self.expansions[function] = self._still_standing(function) or self._renew(function)
        return self.expansions.get(function)

    def prove(self, model: Function, receiver: Value = UNBOUND) -> Expansion:
        """Expand a model afresh. A method without a `receiver` is expanded for every instance."""
        return proving.expand(partial(self.outside, model, Mode.PROOF), model, receiver)

    def standing_proof(self, model: Function) -> Expansion | None:
        """Return a proof that holds of the program as it is now, if one can be had."""
        if not self.reuses_proofs or self.too_deep:
            return None
        last = self.proofs.get(model)
        # Proving it again is no use if the last proof could answer no call either.
        if model in self.proofs and not (last and last.expansion.premises):
            return None
        return self._still_standing(model) or self._renew(model)

    def _still_standing(self, model: Function) -> Expansion | None:
        """Return the last proof, if a new one would read the same and find the same callees."""
        if not (last := self.proofs.get(model)):
            return None
        seen = set(pending := [last.expansion])
        while pending:
            if not self._is_current(proof := pending.pop()):
                return None
            new = {c for c in proof.callees if self.expansions.get(c.function) is not c} - seen
            seen |= new
            pending += new
        return last.expansion

    def _is_current(self, proof: Expansion) -> bool:
        model, footprint = proof.function, proof.footprint
        last = self.proofs.get(model)
        return (
            bool(last and last.expansion is proof and last.example is self._example_for(model))
            and footprint is not None
            and footprint.is_unchanged(self.outside(model).switch)
        )

    def _example_for(self, model: Function) -> Instance | None:
        return self.example_of(cls, self.outside(model)) if (cls := model.scope.cls) else None

    def _renew(self, model: Function) -> Expansion:
        example = self._example_for(model) if self.reuses_proofs else None
        self.proofs[model] = None
        self._depth += 1
        try:
            proof = self.prove(model)
        finally:
            self._depth -= 1
        self.proofs[model] = _Proof(proof, example)
        return proof
