import hashlib
import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from penex.errors import InputError
from penex.reproduction import sources

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(256, size=(36, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(36) % 12


def write_cifar(path, names, coarse):
    """Records as the makers' page describes them: labels, then the red, green and blue planes."""
    records = [
        bytes([7] * coarse + [label]) + b"".join(image[..., c].tobytes() for c in range(3))
        for image, label in zip(PIXELS, LABELS.tolist(), strict=True)
    ]
    parts = np.array_split(np.arange(36), len(names))
    with tarfile.open(path, "w:gz") as archive:
        for name, rows in reversed(list(zip(names, parts, strict=True))):
            content = b"".join(records[row] for row in rows)
            member = tarfile.TarInfo(f"folder/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


@pytest.mark.parametrize(
    ("name", "file", "members"),
    [
        ("cifar10", "cifar-10-binary", ["data_batch_1.bin", "data_batch_2.bin", "test_batch.bin"]),
        ("cifar100", "cifar-100-binary", ["train.bin", "test.bin"]),
    ],
)
def test_the_official_cifar_archives(tmp_path, name, file, members):
    write_cifar(path := tmp_path / f"{file}.tar.gz", members, coarse=name == "cifar100")
    dataset = sources.fetch(name, tmp_path)
    assert np.array_equal(dataset.inputs.read(np.arange(36), 32), PIXELS)
    assert [int(dataset.classes[label]) for label in dataset.labels] == LABELS.tolist()
    assert (dataset.parts == "test").sum() == 36 // len(members)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="is damaged"):
        sources.fetch(name, tmp_path)


def test_the_official_bbc_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "bbc-fulltext.zip", "w") as archive:
        archive.writestr("bbc/README.TXT", "terms")
        for number in range(20):
            topic = ["sport", "tech"][number % 2]
            text = f"All about {topic} in story {number}, which cost £5 to write"
            archive.writestr(f"bbc/{topic}/{number:03}.txt", text.encode("latin-1"))
    dataset = sources.fetch("bbc_news", tmp_path)
    assert len(dataset.labels) == 20
    assert all(dataset.classes[y] in x for x, y in zip(dataset.inputs, dataset.labels, strict=True))


def test_a_copy_is_found_by_its_name_and_never_guessed(tmp_path):
    np.savez(tmp_path / "CIFAR100-10k.npz", x=PIXELS, y=LABELS)
    assert len(sources.fetch("cifar100", tmp_path).labels) == 36
    with pytest.raises(InputError, match=r"neither cifar-10-binary\.tar\.gz nor"):
        sources.fetch("cifar10", tmp_path)
    np.savez(tmp_path / "cifar100.npz", x=PIXELS, y=LABELS)
    with pytest.raises(InputError, match="has both"):
        sources.fetch("cifar100", tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        sources.fetch("cifar100", tmp_path / "absent")


def test_a_download_is_checked_and_made_once(tmp_path, monkeypatch):
    served = tmp_path / "cifar-10-binary.tar.gz"
    write_cifar(served, ["data_batch_1.bin", "test_batch.bin"], coarse=False)
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{served.name}"

        def fetch(**changes):
            source = sources.SOURCES["cifar10"]._replace(url=url)._replace(**changes)
            monkeypatch.setitem(sources.SOURCES, "cifar10", source)
            return sources.fetch("cifar10", None)

        with pytest.raises(InputError, match="wrong checksum"):
            fetch()
        with pytest.raises(InputError, match=r"Could not download .* `data`"):
            fetch(url=url + ".absent")
        assert not any(path.is_file() for path in (tmp_path / "home").rglob("*"))
        assert len(fetch(md5=hashlib.md5(served.read_bytes()).hexdigest()).labels) == 36
        server.shutdown()
    assert len(fetch().labels) == 36
