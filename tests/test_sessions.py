import os

import pytest

from ncg_sdk import DeviceError, load, sessions


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000\n", 2), ("max 100000\n", 64), ("9900000 100000", 64)])
def test_a_containers_quota_limits_the_cores(quota, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(sessions, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert sessions.cpu_count() == cores


@pytest.mark.skipif(sessions.has_nvidia_gpu(), reason="CUDA may really work here")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_driver_with_broken_cuda_is_never_a_silent_cpu_run(colour_bundle, monkeypatch, caplog, capfd):
    monkeypatch.setattr(sessions, "has_nvidia_gpu", lambda: True)
    with pytest.raises(DeviceError, match="Cannot run on CUDA"):
        load(colour_bundle, "cuda")
    with load(colour_bundle, "auto") as model:
        assert model.runtime.encoder.description.endswith("cpu")
    assert "Running on the CPU" in caplog.text
    assert capfd.readouterr().out == ""


def test_an_unknown_device_is_refused(colour_bundle):
    with pytest.raises(DeviceError, match="no device 'tpu'"):
        load(colour_bundle, "tpu")
