"""Both ways of running a linear layer on the CPU are tested, whichever one this processor would normally use."""

import platform

import pytest
import torch
from torch import nn
from torch.nn import functional

from framegauge.models.device import CPU
from framegauge.models.ops import linear


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="weights are packed only on x86")
@pytest.mark.parametrize(("capability", "kind"), [("AVX512", linear.PackedLinear), ("AVX2", nn.Linear)])
def test_weights_are_packed_only_with_avx512_and_give_the_same_values(monkeypatch, capability, kind):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    torch.manual_seed(0)
    network, x = nn.Sequential(nn.Linear(64, 96)), torch.randn(2, 5, 64)
    expected = network(x).detach()
    linear.prepare(network, CPU)
    [layer] = network
    assert type(layer) is kind
    torch.testing.assert_close(layer(x), expected)
    torch.testing.assert_close(linear.with_silu(layer, x), functional.silu(expected))
    torch.testing.assert_close(linear.with_gelu(layer, x), functional.gelu(expected))
