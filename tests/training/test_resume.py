import pytest
from helpers import make_furniture

import pointfold as pf
from pointfold.networks import CompactNet
from pointfold.training import loop
from pointfold.training.steps import TrainingStep

DATA = make_furniture(2, seed=0)


@pytest.fixture
def interrupted_output(tmp_path, monkeypatch, two_threads):
    """The output path of a run that was interrupted in step 9, and last saved its state after step 6."""
    monkeypatch.setattr(CompactNet, "encoding_batch_size", 48)
    monkeypatch.setattr(loop, "SAVE_INTERVAL_SECONDS", 0)
    run_step = TrainingStep.run

    def interrupt_step_9(training_step, batch, step, learning_rate_scale):
        if step == 9:
            raise KeyboardInterrupt
        return run_step(training_step, batch, step, learning_rate_scale)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingStep, "run", interrupt_step_9)
        pf.Segmenter(epochs=40).fit(*DATA, output=tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_resumed_run_equals_uninterrupted_run(interrupted_output, tmp_path, capsys):
    pf.Segmenter(epochs=40).fit(*DATA, output=interrupted_output)
    assert "resuming from step 6" in capsys.readouterr().err
    pf.Segmenter(epochs=40).fit(*DATA, output=tmp_path / "uninterrupted.safetensors")
    assert interrupted_output.read_bytes() == (tmp_path / "uninterrupted.safetensors").read_bytes()


def test_run_with_other_settings_does_not_resume(interrupted_output, capsys):
    pf.Segmenter(epochs=2).fit(*DATA, output=interrupted_output)
    assert "starting from step 0" in capsys.readouterr().err
