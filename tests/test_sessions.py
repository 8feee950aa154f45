import os
import shutil

import pytest

from ncg_sdk import DeviceError, cpu_sessions, load, sessions
from ncg_sdk.cpu_sessions import CpuSessions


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


@pytest.mark.parametrize("replaced", [False, True])
def test_calls_that_fill_the_cores_get_one_each_unless_the_file_has_changed(colour_bundle, tmp_path, replaced):
    bundle = shutil.copytree(colour_bundle, tmp_path / "out")
    pool = CpuSessions(bundle / "encoder.onnx", cores=2)
    if replaced:
        bundle.rename(tmp_path / "old")
        shutil.copytree(colour_bundle, bundle)
    with pool.best() as first, pool.best() as second:
        assert [s.get_session_options().intra_op_num_threads for s in (first, second)] == [2, 2 if replaced else 1]
    with pool.best() as alone:
        assert alone is first


def test_a_large_encoder_is_held_in_memory_once(colour_bundle, monkeypatch):
    monkeypatch.setattr(cpu_sessions, "_MOST_BYTES_TO_HOLD_TWICE", (colour_bundle / "encoder.onnx").stat().st_size)
    pool = CpuSessions(colour_bundle / "encoder.onnx", cores=2)
    with pool.best() as alone, pool.best(images=8) as batch:
        assert batch is alone
