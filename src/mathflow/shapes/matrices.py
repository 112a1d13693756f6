"""What may be known of a square matrix beyond its shape: facts about its last two axes."""

from enum import Flag, auto


class Property(Flag):
    NONE = 0
    SYMMETRIC = auto()
    LOWER = auto()
    UPPER = auto()
    # Symmetric, and built as covariances are, but from parts whose signs are not known.
    LIKELY_DEFINITE = auto()
    SEMIDEFINITE = auto()
    DEFINITE = auto()
    DIAGONAL = SYMMETRIC | LOWER | UPPER

    def implied(self) -> "Property":
        """Return these properties with all that follow from them."""
        for premise, conclusion in _IMPLICATIONS:
            if premise in self:
                self |= conclusion
        return self

    def transposed(self) -> "Property":
        triangles = Property.LOWER | Property.UPPER
        return self if self & triangles in (Property.NONE, triangles) else self ^ triangles

    def __str__(self) -> str:
        """Name the strongest of them: "diagonal, positive definite"."""
        names, covered = [], Property.NONE
        for known, name in _NAMES.items():
            if known in self and known not in covered:
                names.append(name)
                covered |= known.implied()
        return ", ".join(names)


_IMPLICATIONS = [
    (Property.DEFINITE, Property.SEMIDEFINITE),
    (Property.SEMIDEFINITE, Property.LIKELY_DEFINITE),
    (Property.LIKELY_DEFINITE, Property.SYMMETRIC),
    (Property.SYMMETRIC | Property.LOWER, Property.DIAGONAL),
    (Property.SYMMETRIC | Property.UPPER, Property.DIAGONAL),
    (Property.LOWER | Property.UPPER, Property.DIAGONAL),
]
_NAMES = {
    Property.DIAGONAL: "diagonal",
    Property.DEFINITE: "positive definite",
    Property.SEMIDEFINITE: "positive semidefinite",
    Property.SYMMETRIC: "symmetric",
    Property.LOWER: "lower triangular",
    Property.UPPER: "upper triangular",
}
# What each public name declares.
DECLARABLE = {
    "PositiveDefinite": Property.DEFINITE,
    "Symmetric": Property.SYMMETRIC,
    "LowerTriangular": Property.LOWER,
    "UpperTriangular": Property.UPPER,
    "Diagonal": Property.DIAGONAL,
}
# The support function that holds an argument to each set of properties, strongest first.
CHECKS = {
    "diagonal": Property.DIAGONAL,
    "positive_definite": Property.DEFINITE.implied(),
    "symmetric": Property.SYMMETRIC,
    "lower_triangular": Property.LOWER,
    "upper_triangular": Property.UPPER,
}
