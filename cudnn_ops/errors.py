"""The package's own exceptions. A bad argument is a plain ``ValueError`` or ``TypeError``."""

__all__ = ["CudnnError", "SetupError", "UnsupportedError"]


class UnsupportedError(NotImplementedError):
    """The call is valid, but the backend that was asked for cannot run it."""


class SetupError(RuntimeError):
    """A part of the GPU stack is missing or mismatched. ``remedy`` says how to fix it."""

    def __init__(self, problem: object = "", remedy: str = "") -> None:
        super().__init__(f"{problem}. To fix it: {remedy}" if remedy else problem)
        self.problem, self.remedy = problem, remedy


class CudnnError(RuntimeError):
    """A cuDNN call failed. ``status`` is its ``cudnnStatus_t``."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])
