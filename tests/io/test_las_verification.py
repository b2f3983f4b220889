import numpy as np
import pytest
from las_files import make_records, write_las

from pointfold.io import atomic, las
from pointfold.io.las import verification, writer
from pointfold.io.verification import VerificationError


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    records = np.tile(make_records(0, 1), (160_000, 1))
    records[:, 0] = np.arange(len(records))
    return write_las(tmp_path_factory.mktemp("las") / "in.las", records, 0)


def copy_with_sampled_verification(source, output):
    with las.open_rewriter(source, output, {}, verifies_sample=True) as rewriter:
        for chunk in las.iter_chunks(source, 70_000):
            rewriter.write(chunk, {})


def test_sampled_verification_accepts_a_good_file(source, tmp_path):
    copy_with_sampled_verification(source, tmp_path / "out.laz")
    assert sum(map(len, las.iter_chunks(tmp_path / "out.laz"))) == 160_000


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-30],
        lambda content: content[:500] + bytes(20 * [85]) + content[520:],
        lambda content: content[: len(content) // 2] + content[len(content) // 2 + 1 :],
    ],
    ids=["truncated", "wrong_bytes", "byte_missing_in_unsampled_chunk"],
)
def test_sampled_verification_rejects_a_damaged_file(source, tmp_path, monkeypatch, damage):
    def damage_and_verify(path, *arguments):
        path.write_bytes(damage(path.read_bytes()))
        verification.verify_file(path, *arguments)

    monkeypatch.setattr(writer, "verify_file", damage_and_verify)
    with pytest.raises(VerificationError):
        copy_with_sampled_verification(source, tmp_path / "out.laz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("has_ended", [False, True])
def test_temporary_files_are_removed_once_their_process_has_ended(tmp_path, monkeypatch, has_ended):
    (tmp_path / ".pointfold-notes").touch()
    with atomic.atomic_write(tmp_path / "out.ply") as temporary_path:
        if has_ended:
            monkeypatch.setattr(atomic, "_has_process_ended", lambda pid: True)
        atomic.remove_stale_temporary_files(tmp_path)
        assert temporary_path.exists() != has_ended
        temporary_path.touch()
    assert (tmp_path / ".pointfold-notes").exists()
