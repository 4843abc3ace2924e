"""Limited-memory BFGS. The state has PyTorch's keys, so that its checkpoints load."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import enable_grad, no_grad
from inbook.ops.arguments import integer
from inbook.ops.joining import cat
from inbook.optim._line_search import Point, strong_wolfe
from inbook.optim.optimizer import Group, Optimizer, Parameters, check_settings

_LEAST_CURVATURE = 1e-10


class LBFGS(Optimizer):
    """A quasi-Newton method, which learns the loss's curvature from its last `history_size` moves.

    Each `step(closure)` makes up to `max_iter` moves, of length `lr` or, with
    `line_search_fn="strong_wolfe"`, of a length that it searches for. It wants the same data in
    every call of the closure, and takes only one group of parameters.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"LBFGS: line_search_fn must be None or 'strong_wolfe', got {line_search_fn!r}")
        if integer("history_size", history_size) < 1:
            raise ValueError(f"LBFGS: history_size must be at least 1, got {history_size}")
        check_settings(self, {"lr": lr, "max_iter": max_iter, "max_eval": max_eval})
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,  # a negative tolerance turns its test off
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        """Add the only group: all the parameters move as one vector."""
        if self.param_groups:
            raise ValueError("LBFGS moves all its parameters as one vector, so it takes only one group")
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Descend, and return the loss from before doing so.

        `closure` clears the gradients, computes the loss, calls `backward` and returns the loss.
        """
        if not callable(closure):
            raise TypeError(
                f"LBFGS.step needs a function that computes the loss, got {type(closure).__name__}"
            )
        (group,) = self.param_groups
        state = self.state[group["params"][0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        last_evaluation = state["func_evals"] + group["max_eval"]
        with no_grad():
            first_loss, loss, gradient = self._evaluate(closure, state)
            moves = 0
            while moves < group["max_iter"] and not _largest(gradient) <= group["tolerance_grad"]:
                moves += 1
                direction, step = _propose(state, group, gradient)
                state.update(d=direction, t=step, prev_flat_grad=gradient, prev_loss=loss)
                start = Point(0.0, loss, _dot(gradient, direction), gradient)
                if start.slope > -group["tolerance_change"]:
                    break
                if group["line_search_fn"] is None:
                    self._move(direction, step)
                    if moves < group["max_iter"]:  # or the next call measures it
                        _, loss, gradient = self._evaluate(closure, state)
                else:
                    retries = int(last_evaluation - state["func_evals"])
                    state["t"], loss, _, gradient = self._search(closure, state, start, retries)
                    self._move(direction, state["t"])
                if (
                    state["func_evals"] >= last_evaluation
                    or _largest(direction) * state["t"] <= group["tolerance_change"]
                    or abs(loss - start.loss) < group["tolerance_change"]
                ):
                    break
        return first_loss

    def _evaluate(self, closure: Callable[[], Any], state: dict[str, Any]) -> tuple[Any, float, Tensor]:
        """Return the closure's result, its value, and all the gradients as one vector."""
        with enable_grad():
            loss = closure()
        if loss is None:
            raise TypeError("the closure of LBFGS.step must return the loss, but it returned None")
        state["func_evals"] += 1
        pieces = [
            parameter.new_zeros(parameter.numel()) if parameter.grad is None else parameter.grad.reshape(-1)
            for parameter in self._parameters()
        ]
        return loss, float(loss), cat(pieces)

    def _move(self, direction: Tensor, step: float) -> None:
        parameters = self._parameters()
        pieces = direction.split([parameter.numel() for parameter in parameters])
        for parameter, piece in zip(parameters, pieces, strict=True):
            parameter.add_(piece.view(parameter.shape), alpha=step)

    def _search(self, closure: Callable[[], Any], state: dict[str, Any], start: Point, retries: int) -> Point:
        direction = state["d"]
        origin = [(parameter, parameter.clone()) for parameter in self._parameters()]

        def measure(step: float) -> Point:
            self._move(direction, step)
            try:
                _, loss, gradient = self._evaluate(closure, state)
            finally:  # an interrupted search doesn't leave the model at a trial point
                for parameter, values in origin:
                    parameter.copy_(values)
            return Point(step, loss, _dot(gradient, direction), gradient)

        return strong_wolfe(measure, start, state["t"], retries, _largest(direction))


def _dot(first: Tensor, second: Tensor) -> float:
    return float(first.dot(second))


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


def _propose(state: dict[str, Any], group: Group, gradient: Tensor) -> tuple[Tensor, float]:
    """Return the next direction, and the step to try along it."""
    state["n_iter"] += 1
    if state["n_iter"] == 1:  # nothing is known of the curvature, so go warily downhill
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
        return -gradient, float(group["lr"]) / max(1.0, float(gradient.abs().sum()))
    move, change = state["d"] * state["t"], gradient - state["prev_flat_grad"]
    curvature = _dot(change, move)
    if curvature > _LEAST_CURVATURE:  # any other pair could turn the direction uphill
        for name, newest in (("old_stps", move), ("old_dirs", change), ("ro", 1 / curvature)):
            state[name] = [*state[name], newest][-group["history_size"] :]
        state["H_diag"] = curvature / change.dot(change)
    return _times_inverse_hessian(-gradient, state), float(group["lr"])


def _times_inverse_hessian(vector: Tensor, state: dict[str, Any]) -> Tensor:
    """The two-loop recursion, in place. It never forms the matrix."""
    history = list(zip(state["old_stps"], state["old_dirs"], map(float, state["ro"]), strict=True))
    shares = []
    for move, change, weight in reversed(history):
        shares.append(weight * _dot(move, vector))
        vector.sub_(change, alpha=shares[-1])
    vector.mul_(state["H_diag"])
    for move, change, weight in history:
        vector.add_(move, alpha=shares.pop() - weight * _dot(change, vector))
    return vector
