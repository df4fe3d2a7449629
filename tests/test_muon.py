import copy

import pytest
import torch

from uda.engine.muon import Muon, orthogonalized


@pytest.mark.parametrize("shape", [(16, 60), (60, 16)])
def test_orthogonalizing_gives_the_product_of_the_singular_vectors(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    in_their_basis = left.T @ orthogonalized(matrix[None])[0] @ right.T
    assert (in_their_basis - torch.eye(16)).abs().max() < 0.35
    assert (in_their_basis - in_their_basis.diag().diag()).abs().max() < 1e-3


def test_a_gradient_of_low_rank_or_none_gives_a_bounded_step():
    torch.manual_seed(0)
    matrices = torch.randn(3, 256, 2) @ torch.randn(3, 2, 900) * torch.tensor([1e4, 1, 0])[:, None, None]
    assert torch.linalg.matrix_norm(orthogonalized(matrices), 2).max() < 1.3


def test_steps_are_those_of_pytorchs_muon_and_adamw():
    torch.manual_seed(0)
    ours, inputs = torch.nn.Linear(24, 8), torch.randn(5, 32, 24)
    theirs, start, common = copy.deepcopy(ours), ours.weight.detach().clone(), {"lr": 0.01, "weight_decay": 0.1}
    groups = [{"params": [each], "orthogonal": each.ndim > 1, **common} for each in ours.parameters()]
    references = [
        torch.optim.Muon([theirs.weight], adjust_lr_fn="match_rms_adamw", **common),
        torch.optim.AdamW([theirs.bias], betas=(0.9, 0.99), **common),
    ]
    for model, optimizers in ((ours, [Muon(groups, (0.9, 0.99))]), (theirs, references)):
        for batch in inputs:
            model.zero_grad()
            (model(batch) * batch[:, :8]).sum().backward()
            for optimizer in optimizers:
                optimizer.step()
    assert torch.allclose(ours.bias, theirs.bias, atol=1e-6)
    assert (ours.weight - theirs.weight).norm() < 0.05 * (theirs.weight - start).norm()  # theirs is in bf16


def test_a_frozen_group_stays_as_it_is_while_the_others_learn():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8).requires_grad_(False), torch.nn.Linear(8, 8))
    start, weights = copy.deepcopy(model), list(model.parameters())
    groups = [{"params": [each], "orthogonal": each.ndim > 1, "lr": 0.01, "weight_decay": 0.1} for each in weights]
    model(torch.ones(8)).sum().backward()
    Muon(groups, (0.9, 0.99)).step()
    assert list(map(torch.equal, weights, start.parameters())) == [True, True, False, False]
