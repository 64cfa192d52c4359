"""Files as they come: editors' habits, rows in any form, URLs, and the cache of what is made from them."""

import contextlib
import csv
import functools
import gzip
import hashlib
import http.server
import io
import json
import os
import pickle
import random
import re
import ssl
import subprocess
import sys
import tarfile
import threading
import urllib.request

import pyarrow
import pytest
from harness import ROOT, real_text
from pyarrow import ipc, parquet

TEXT = real_text().decode()
DOCUMENTS = [TEXT[at : at + 30 + at % 170] + "é" for at in range(0, 60_000, 211)]
LINES = "".join(json.dumps({"id": 1, "text": document}) + "\n" for document in DOCUMENTS)


def as_on_windows(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()


def files_of_rows():
    table = pyarrow.table({"id": range(len(DOCUMENTS) + 1), "text": [None, *DOCUMENTS]})

    def written(write):
        write(sink := io.BytesIO())
        return sink.getvalue()

    def as_arrow(new):
        def write(sink):
            with new(sink, table.schema) as writer:
                writer.write_table(table)

        return written(write)

    def as_csv(**options):
        csv.writer(sink := io.StringIO(), lineterminator="\n", **options).writerows(
            [["id", "text"], *enumerate(DOCUMENTS)]
        )
        return sink.getvalue()

    return {
        "rows.jsonl": LINES.encode(),
        "saved.JSONL": as_on_windows('{"text": null}\n' + LINES + "\n"),
        "rows.jsonl.gz": gzip.compress(LINES.encode()),
        "rows.jsonl.zst": pyarrow.compress(LINES.encode(), "zstd", asbytes=True),
        "lines.json": LINES.encode(),
        "array.json": json.dumps([None, *({"text": document} for document in DOCUMENTS)], indent=1).encode(),
        "rows.csv": as_csv().encode(),
        "saved.csv": as_on_windows(as_csv().replace("id,text", "id,Text", 1)),
        "rows.tsv": as_csv(delimiter="\t").encode(),
        "rows.parquet": written(lambda sink: parquet.write_table(table, sink)),
        "stream.arrow": as_arrow(ipc.new_stream),
        "file.arrow": as_arrow(ipc.new_file),
    }


def test_rows_in_any_form_are_the_same_text(project):
    (project.path / "text.txt").write_text("".join(document + "\n\n" for document in DOCUMENTS))
    expected = project.job_names()
    for name, content in (
        files_of_rows() | {"text.txt.gz": gzip.compress((project.path / "text.txt").read_bytes())}
    ).items():
        (project.path / name).write_bytes(content)
        assert project.job_names(f"data.train={name}") == expected, name
    parquet.write_table(pyarrow.table({"body": DOCUMENTS}), project.path / "body.parquet")
    assert project.job_names("data.train=body.parquet", "data.field=body") == expected

    (project.path / "bad.jsonl").write_text(LINES + "{cut")
    for override, cause in {
        "data.train=bad.jsonl": f"bad.jsonl: line {len(DOCUMENTS) + 1} is not JSON",
        "data.train=body.parquet": "it has no column 'text', only body",
        "data.field=body": "data.field has no effect",
    }.items():
        assert cause in project.run("--set", override, status=2).stderr


def test_damaged_rows_are_read_or_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    from ropewalk.prepare import corpora

    chance = random.Random(0)
    refusals = 0
    for name, content in files_of_rows().items():
        path = tmp_path / name
        request = {
            "tokenizer": "",
            "field": "text",
            "vocabulary": 256,
            "token_bytes": 1,
            "files": [{"path": str(path)}],
        }
        request["formats"] = [name.lower().split(".")[1].replace("jsonl", "json")]
        for _ in range(15):
            at = chance.randrange(chance.choice([200, len(content)]))
            path.write_bytes(content[:at] + chance.choice([b"", chance.randbytes(3) + content[at + 3 :]]))
            try:
                corpora.tokenize(request, tmp_path)
            except ValueError as error:
                assert str(error).startswith(str(path))
                refusals += 1
            else:
                (tmp_path / "tokens").read_bytes().decode()
    assert refusals > 100


def test_crlf_and_a_bom_in_any_file_give_the_clean_files_jobs(project):
    expected = project.job_names()
    (project.path / "parts").mkdir()
    (project.path / "parts/a.txt").write_text(TEXT[:9000])
    (project.path / "parts/b.txt").write_bytes(as_on_windows(TEXT[9000:50_000]))
    (project.path / "parts/c.txt").write_text(TEXT[50_000:], "utf-8-sig")
    assert project.job_names("data.train=parts") == expected
    assert project.job_names("data.train=parts", "data.format=raw") != expected


def test_what_is_no_text_is_refused_by_name_unless_raw(project):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        tar.add(project.path / "text.txt", "text.txt")
    for cause, content in {
        "UTF-16 text": TEXT.encode("utf-16"),
        "NUL bytes": TEXT.encode("utf-16-le"),
        "not UTF-8": (TEXT + "é!").encode("latin-1", "ignore"),
        "an archive": archive.getvalue(),
        "a pickle": pickle.dumps(TEXT.split()),
        "a Git LFS pointer": b"version https://git-lfs.example/spec/v1\n"
        + random.Random(0).randbytes(4000).hex().encode(),
    }.items():
        (project.path / "odd.txt").write_bytes(content)
        said = project.run("--set", "data.train=[text.txt, odd.txt]", status=2).stderr
        assert "odd.txt" in said and cause in said
        assert project.to_run("--set", "data={train: odd.txt, format: raw, allow_overlap: true}") == 3


def test_metadata_is_passed_over_beside_rows_and_is_text_among_text(project):
    for folder, name, content in (("set", "data/train.jsonl", LINES), ("manual", "text.txt", TEXT)):
        (project.path / folder / name).parent.mkdir(parents=True)
        (project.path / folder / name).write_text(content)
        (project.path / folder / "README.md").write_text("# A data set\n")
        (project.path / folder / "dataset_info.json").write_text('{\n "features": {}\n}')
    assert project.job_names("data.train=set") == project.job_names("data.train=set/data")
    assert "README.md, dataset_info.json" in project.ropewalk("plan", "sweep.yaml", "--set", "data.train=set").stdout
    (project.path / "text.txt").write_text('# A data set\n{\n "features": {}\n}' + TEXT)
    assert project.job_names("data.train=manual") == project.job_names()


def test_a_damaged_cache_entry_is_made_again_and_the_umask_holds(project):
    expected = project.job_names()
    (project.path / "text.gz").write_bytes(gzip.compress(real_text()))
    project.write(data={"train": "text.gz"})
    project.ropewalk("plan", "sweep.yaml", umask=0o002)
    cache = project.path / ".cache/ropewalk"
    assert {path.stat().st_mode & 0o777 for path in cache.rglob("*")} == {0o775, 0o664}
    (tokens,) = cache.glob("prepared/*/tokens")
    for damage in (
        lambda: os.truncate(tokens, 30_000),
        lambda: tokens.write_bytes(bytes(len(real_text()))),
        tokens.unlink,
        (tokens.parent / "documents").unlink,
        lambda: (tokens.parent / "answer.json").write_text(""),
        (tokens.parent / "manifest.json").unlink,
    ):
        damage()
        assert project.job_names() == expected


@contextlib.contextmanager
def https_server(project):
    certificate = project.path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", certificate, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    project.env |= {"SSL_CERT_FILE": str(certificate), "no_proxy": "127.0.0.1"}
    with http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=project.path)
    ) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


DIGEST = hashlib.sha256(real_text()).hexdigest()


def test_an_https_url_needs_its_checksum(project):
    with https_server(project) as host:
        url = f"data.train=https://{host}/text.txt"
        assert f"add #sha256={DIGEST}" in project.run("--set", url, status=2).stderr
        assert f"has the checksum {DIGEST}, not 00" in project.run("--set", f"{url}#sha256=00", status=2).stderr
        project.job_names(f"{url}#sha256={DIGEST}")
        os.truncate(next(project.path.glob(".cache/ropewalk/prepared/*/file/text.txt")), 50_000)
        project.job_names(f"{url}#sha256={DIGEST}")
    assert project.job_names(f"{url}#sha256={DIGEST}") == project.job_names()


@pytest.mark.parametrize("is_in_the_file", [True, False])
def test_a_urls_password_and_query_go_nowhere(scripted, is_in_the_file):
    with https_server(scripted) as host:
        url = f"https://me:hunter2@{host}/text.txt?signature=hunter2#sha256="
        said = scripted.run("--set", f"data.train={url}00", status=2).stderr
        if is_in_the_file:
            scripted.write(data={"train": url + DIGEST})
        done = scripted.run(*([] if is_in_the_file else ["--set", f"data.train={url}{DIGEST}"]))
    server = scripted.start("serve", "--listen", "127.0.0.1:0")
    address = re.search(r"http:\S+/metrics", server.stderr.readline())[0]
    metrics = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read().decode()
    assert host in scripted.value("SELECT data FROM results") and "ropewalk_" in metrics
    assert "hunter2" not in said + done.stdout + done.stderr + metrics
    for path in [*scripted.folder.rglob("*"), *(scripted.path / ".cache").rglob("*")]:
        assert path.is_dir() or b"hunter2" not in path.read_bytes(), path
