"""A first lesson: making, printing and combining tensors, and looking inside autograd."""

import numpy as np
import torch

torch.manual_seed(1729)
A = torch.arange(6, dtype=torch.float32).reshape(2, 3)
print(A, A.T, A.numel(), A.ndim, A.dtype, A.device, len(A), sep="\n")
print(A.sum(axis=0), A / A.sum(axis=1, keepdims=True), A.cumsum(axis=0), A.mean(dim=(0, 1)), sep="\n")
print(torch.mv(A, torch.ones(3)), torch.dot(A[0], A[1]), torch.norm(A), torch.abs(-A).sum())
print(A.flip(1) == A, A[A > 2], torch.where(A > 2, A, 0.0), A.max(dim=1), torch.sort(-A[1]), sep="\n")
print(
    torch.ones((2, 2), dtype=torch.int16), torch.rand(2, dtype=torch.float64) * 20, torch.Tensor(2, 3).shape
)
print(torch.vstack([A, A[0]]).shape, torch.tensor(7).item(), torch.tensor([3.5]).type(torch.float16))

array = np.ones(3)
shared = torch.from_numpy(array)
np.add(array, 1, out=array)
shared.mul_(2)
print(shared, array, torch.as_tensor(array).float().numpy())

square = torch.rand(3, 3) + torch.eye(3)
print(torch.linalg.inv(square), torch.linalg.det(square), torch.linalg.svd(square).S, sep="\n")
print(torch.linalg.cross(square[0], square[1]), torch.std_mean(square), torch.diag(square))

x = torch.arange(4.0, requires_grad=True)
y = 2 * torch.dot(x, x)
y.backward()
print(y, x.grad, x.grad == 4 * x)
x.grad.zero_()
z = (x.sin() * 2 + 1).sum()
z.backward(retain_graph=True)
print(x.grad, x.is_leaf, z.is_leaf, z.detach().requires_grad)
node = z.grad_fn
while node is not None:
    print(node.name().removeprefix("torch::autograd::"))
    node = node.next_functions[0][0] if node.next_functions else None


class Legendre(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return 1.5 * x**2 - 0.5

    @staticmethod
    def backward(ctx, grad):
        return grad * 3 * ctx.saved_tensors[0]


print(Legendre.apply(x), torch.autograd.gradcheck(Legendre.apply, x.detach().double().requires_grad_()))
