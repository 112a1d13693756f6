"""The object that `@mf.model` returns. Making one loads neither TensorFlow nor the checker."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
import types
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from mathflow.errors import MathflowError
from mathflow.runtime import introspection, savers
from mathflow.runtime.decorated import (
    ExternDefinition,
    MethodDefinition,
    ModelDefinition,
    defining_class,
)
from mathflow.runtime.tracebacks import hide_our_frames

if TYPE_CHECKING:
    from mathflow.compile.graph.nodes import Graph
    from mathflow.runtime.programs import Program, Programs
    from mathflow.runtime.runner import Runner


class _Inspectable:
    """What a model offers besides calls, whether or not it is bound to an instance."""

    __name__: str
    # Tells AutoGraph that there is nothing in here for it to convert.
    autograph_info__ = None

    def _target(self) -> tuple[Model, object]:
        """Return the model, and the instance that it is expanded for or None."""
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        saver = savers.asking()
        if saver == "saved_model" and self._is_saved():
            return type(self._for_saved_model())
        return types.FunctionType if saver == "keras" and type(self) is Model else type(self)

    def __getattr__(self, name: str) -> Any:
        if savers.asking() == "saved_model":
            return getattr(self._for_saved_model(), name)
        if name in ("__name__", "__qualname__") and type(self) is BoundModel:
            return getattr(self._target()[0], name)
        raise AttributeError(f"a model has no attribute {name!r}")

    def _is_saved(self) -> bool:
        """Keras traces a layer's `call` itself, and `train_step` and the like are for training."""
        keras, instance = sys.modules.get("keras"), self._target()[1]
        is_layer = keras is not None and isinstance(instance, keras.Layer)
        return not (keras and is_layer and hasattr(keras.Model, self.__name__))

    def _for_saved_model(self) -> Any:
        model, instance = self._target()
        if model._wrapper is None:
            return model._runner(instance).inline.for_saved_model()
        return model._wrapped_for(instance)

    def _program(self) -> Program:
        model, instance = self._target()
        try:
            return model._programs.current(instance)
        except Exception as error:
            hide_our_frames(error)
            raise

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> Any:
        """Return a traced function. Without arguments it takes all that the annotations admit."""
        model, instance = self._target()
        try:
            if model._wrapper is None:
                return model._runner(instance).inline.concrete_function(args, kwargs)
            return model._wrapped_for(instance).get_concrete_function(*args, **kwargs)
        except Exception as error:
            hide_our_frames(error)
            raise

    def check(self) -> None:
        """Expand the model now, and raise if it has an error."""
        self._program()

    @property
    def signature(self) -> str:
        """The inferred type, with its requirements."""
        return self._program().signature

    @property
    def graph(self) -> Graph:
        """The typed nodes."""
        return self._program().generated.graph

    @property
    def source(self) -> str:
        """The generated module, which is what runs."""
        return self._program().generated.source

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        import html

        try:
            text = f"{self.__name__}{self.signature}\n\n{self.source}"
        except MathflowError as error:
            text = str(error)
        return {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>"}


class Model(ModelDefinition, _Inspectable):
    def __init__(
        self,
        function: Callable[..., Any],
        jit: bool | Literal["auto"] = False,
        optimize: bool = True,
    ) -> None:
        super().__init__(function, jit, optimize)
        home = self.__qualname__.rpartition(".")[0]
        self._in_a_class = bool(home) and not home.endswith("<locals>") and self._receiver is None
        self._attribute = self.__name__
        self._lock = threading.Lock()
        self._runners: dict[int, Runner] = {}

    def __set_name__(self, owner: type, name: str) -> None:
        # `forward = some_model` in a class body does not make that model a method.
        if defining_class(self._function.__qualname__, owner) is owner:
            self._owner, self._attribute = owner, name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else BoundModel(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # `Base.run(self, x)` and decorators above this one pass the receiver as an argument.
        if self._in_a_class and args and defining_class(self._function.__qualname__, args[0]):
            return BoundModel(self, args[0])(*args[1:], **kwargs)
        try:
            if self._wrapper is not None:
                return self._wrapped(*args, **kwargs)
            return (self._runners.get(0) or self._runner(self._receiver)).call(args, kwargs)
        except Exception as error:
            hide_our_frames(error)
            raise

    def _target(self) -> tuple[Model, object]:
        return self, self._receiver

    @functools.cached_property
    def _programs(self) -> Programs:
        from mathflow.runtime.programs import Programs

        return Programs(self)

    @functools.cached_property
    def _wrapped(self) -> Any:
        from mathflow.runtime.wrappers import around

        assert self._wrapper is not None
        inner = Model(self._function, self._jit, self._optimize)
        inner._snapshot, inner._owner = self._snapshot, self._owner
        return around(self._wrapper, inner)

    def _wrapped_for(self, instance: object) -> Any:
        return (
            self._wrapped if instance is None else self._wrapped.__get__(instance, type(instance))
        )

    @property
    def __signature__(self) -> inspect.Signature:
        return introspection.signature(self.__wrapped__)

    def _runner(self, instance: object) -> Runner:
        """Return what holds the traces for an instance. It lives as long as the instance does."""
        key = 0 if instance is None else id(instance)
        if (runner := self._runners.get(key)) is None:
            from mathflow.runtime.runner import Runner

            with self._lock:
                runner = self._runners.setdefault(key, Runner(self._programs, instance))
            if instance is not None:
                weakref.finalize(instance, self._runners.pop, key, None)
        return runner

    def __reduce__(self) -> Any:
        path = [*self.__qualname__.split(".")[:-1], self._attribute]
        found: object = sys.modules.get(self.__module__)
        for name in path:
            found = getattr(found, name, None)
        if found is self:
            return ".".join(path)
        options = (self.__wrapped__, self._jit, self._optimize)
        return Model, options, {"_snapshot": self._snapshot}

    def __repr__(self) -> str:
        return f"<mathflow model {self.__qualname__}>"


class BoundModel(MethodDefinition, _Inspectable):
    __func__: Model

    def __init__(self, model: Model, instance: object) -> None:
        self.__func__, self.__self__ = model, instance
        self.__doc__, self.__module__ = model.__doc__, model.__module__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        model, instance = self.__func__, self.__self__
        try:
            runner = model._runners.get(id(instance))
            if runner is None and not self._has_identity:
                if model._wrapper is not None:
                    return model._wrapped(instance, *args, **kwargs)
                return model._runner(None).call((instance, *args), kwargs)
            if model._wrapper is not None:
                return model._wrapped_for(instance)(*args, **kwargs)
            return (runner or model._runner(instance)).call(args, kwargs)
        except Exception as error:
            hide_our_frames(error)
            raise

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> Any:
        receiver = () if self._has_identity else (self.__self__,)
        return super().get_concrete_function(*receiver, *args, **kwargs)

    @property
    def _has_identity(self) -> bool:
        """False for a named tuple and the like, which is a value and is passed as an argument."""
        return bool(type(self.__self__).__weakrefoffset__)

    def _target(self) -> tuple[Model, object]:
        return self.__func__, self.__self__ if self._has_identity else None

    @property
    def __signature__(self) -> inspect.Signature:
        return introspection.signature(types.MethodType(self.__func__._function, self.__self__))

    def __eq__(self, other: object) -> bool:
        same_model = isinstance(other, BoundModel) and other.__func__ is self.__func__
        return same_model and getattr(other, "__self__", None) is self.__self__

    def __hash__(self) -> int:
        return hash((self.__func__, id(self.__self__)))

    def __reduce__(self) -> Any:
        name = self.__func__._attribute
        if getattr(self.__self__, name, None) == self:
            return getattr, (self.__self__, name)
        return BoundModel, (self.__func__, self.__self__)

    def __repr__(self) -> str:
        return f"<mathflow model {self.__func__.__qualname__} of a {type(self.__self__).__name__}>"


class Extern(ExternDefinition):
    """A function whose annotations are taken on trust, and verified at each call."""

    autograph_info__ = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return types.FunctionType if savers.asking() == "keras" else type(self)

    @property
    def __signature__(self) -> inspect.Signature:
        return introspection.signature(self._function)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        from mathflow.runtime.externs import call_verified

        try:
            return call_verified(self, args, kwargs)
        except Exception as error:
            hide_our_frames(error)
            raise

    def __reduce__(self) -> str:
        return self.__qualname__
