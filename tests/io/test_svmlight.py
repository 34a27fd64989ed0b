"""LIBSVM text: the same rows however it was saved, or the line and token at fault."""

import bz2
import gzip
import io
import lzma
import re
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from nbsgd import iter_svmlight

CLEAN = "1 1:0.5 3:-2\n-1 2:1e-3 4:7\n1\n2.5 4:1\n"
ROWS = [[0.5, 0, -2, 0], [0, 1e-3, 0, 7], [0, 0, 0, 0], [0, 0, 0, 1]]
LABELS = [1, -1, 1, 2.5]
COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")

    def read(content, name="rows.txt", **options):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        chunks = list(iter_svmlight(path, n_features=4, **options))
        rows = [row for X, _ in chunks for row in X.toarray().tolist()]
        return rows, [label for _, y in chunks for label in y]

    return read


@pytest.mark.parametrize(
    "text",
    {
        "clean": CLEAN,
        "CRLF": CLEAN.replace("\n", "\r\n"),
        "CR": CLEAN.replace("\n", "\r"),
        "BOM": "\ufeff" + CLEAN,
        "tabs": CLEAN.replace(" ", "\t"),
        "padding": CLEAN.replace(" ", "   ").replace("\n", " \n "),
        "comments": "# für 1:2\n" + CLEAN.replace("\n", " # a_b qid 9:9\n"),
        "Latin-1 comment": b"# f\xfcr\n" + CLEAN.encode(),
        "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
        "qid": "1 qid:3 1:0.5 3:-2\n-1 qid:3 2:1e-3 4:7\n1 qid:4\n2.5 qid:4 4:1\n",
        "plus": "+1 1:+0.5 3:-2\n-1 2:1e-3 4:7\n+1\n2.5 4:1\n",
        "unsorted": "1 3:-2 1:0.5\n-1 qid:1 4:7 2:1e-3\n1\n2.5 4:1\n",
        "no last newline": CLEAN.rstrip(),
    }.items(),
    ids=lambda item: item[0],
)
@pytest.mark.parametrize("chunk_size", [1, 3, 100])
def test_variants_give_the_clean_rows(read, text, chunk_size):
    assert read(text[1], chunk_size=chunk_size) == (ROWS, LABELS)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files(read, suffix):
    packed = COMPRESSORS[suffix](CLEAN.encode())
    assert read(packed, f"rows{suffix}") == (ROWS, LABELS)
    for damaged in (packed[:-9], CLEAN.encode()):
        with pytest.raises(ValueError, match=r"rows.*line \d.*cut short, damaged"):
            read(damaged, f"rows{suffix}")


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("padding", [0, 4, 200_000])
def test_every_stream_of_a_file_is_read(read, suffix, padding):
    texts = [CLEAN[:7], "", CLEAN[7:], CLEAN * 2000]  # a stream may end within a line
    streams = [COMPRESSORS[suffix](text.encode()) + bytes(padding) for text in texts]
    assert read(b"".join(streams), f"rows{suffix}") == (ROWS * 2001, LABELS * 2001)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_damage_to_a_later_stream_never_loses_rows_quietly(read, suffix):
    stream, name = COMPRESSORS[suffix](CLEAN.encode()), f"rows{suffix}"
    for place in range(len(stream)):
        damaged = bytearray(stream)
        damaged[place] ^= 255
        with suppress(ValueError):  # some bytes, such as gzip's date, mean nothing
            assert read(stream + damaged + stream, name) == (ROWS * 3, LABELS * 3)
    for tail in (stream[:1], stream[:-9], CLEAN.encode(), bytes(4) + CLEAN.encode()):
        with pytest.raises(ValueError, match="cut short, damaged"):
            read(stream + tail, name)


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_a_missing_suffix_is_named(read, compress):
    for n_copies in range(1, 40):  # the bytes after the signature vary
        with pytest.raises(ValueError, match="If it is compressed"):
            read(compress(n_copies * CLEAN.encode()))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("header", ["", "# rows\n"])
def test_another_encoding_is_named(read, encoding, header):
    with pytest.raises(ValueError, match="must be UTF-8"):
        read((header + CLEAN).encode(encoding))


@pytest.mark.parametrize(
    ("line", "token", "cause"),
    [
        ("1 2:x", "2:x", "index:value"),
        ("1 2:", "2:", "index:value"),
        ("1 2", "2", "index:value"),
        ("1 2:1,5", "2:1,5", "index:value"),
        ("1 2:1_0", "2:1_0", "index:value"),
        ("1 2:nan", "2:nan", "finite"),
        ("1 2:1e999", "2:1e999", "finite"),
        ("1 -2:1", "-2:1", "index:value"),
        ("1 qidx:1 2:1", "qidx:1", "index:value"),
        ("cat 2:1", "cat", "no label"),
        ("1,2 2:1", "1,2", "no label.*multi-label"),
        ("2:1 3:1", "2:1", "no label.*multi-label"),
        ("inf 2:1", "inf", "no label"),
        ("1 2:1 3:1 2:5", "2:5", "repeats index 2"),
        ("1 5:1", "5:1", "n_features to 5"),
        ("1 4294967297:1", "4294967297:1", "beyond n_features"),
        ("1 0:1", "0:1", "precomputed kernel.*zero_based=True"),
    ],
)
def test_errors_name_file_line_and_token(read, line, token, cause):
    expected = re.escape(f"rows.txt, line 7: '{token}'") + f".*{cause}"
    with pytest.raises(ValueError, match=expected):
        read(f"# header\n\n{CLEAN}{line}\n{CLEAN}", chunk_size=3)


def test_line_limit(read):
    longest = "1 1:2".ljust(2**24)
    assert read(f"{longest}\n") == ([[2, 0, 0, 0]], [1])
    with pytest.raises(ValueError, match=r"line 2.*over 16,777,216 characters"):
        read(f"1\n{longest} \n")


def test_index_base_is_never_guessed(read):
    assert read("1 1:5")[0] == [[5, 0, 0, 0]]
    assert read("1 1:5", zero_based=True)[0] == [[0, 5, 0, 0]]
    with pytest.raises(ValueError, match="beyond n_features"):
        read("1 4:5", zero_based=True)


@pytest.mark.parametrize("zero_based", [False, True])
def test_scikit_learn_s_header_gives_the_index_base(read, zero_based):
    rows, file = [[0, 5, 0, 0], [0, 0, 7, 0]], io.BytesIO()
    dump_svmlight_file(rows, [0, 1], file, zero_based=zero_based, comment="rows")
    text = file.getvalue()
    assert read(text)[0] == read(text, zero_based=zero_based)[0] == rows
    assert read(2 * text.replace(b"\n", b"\r\n"))[0] == 2 * rows
    with pytest.raises(ValueError, match=r"line 2.*contradicts zero_based"):
        read(text, zero_based=not zero_based)


def test_a_header_cannot_change_the_base_of_rows_already_read(read):
    with pytest.raises(ValueError, match=r"line 5.*contradicts zero_based=False"):
        read(CLEAN + "# Column indices are zero-based\n1 1:5\n")


def test_chunks_have_a_fixed_size_and_width(tmp_path):
    X = sparse.random(250, 30, density=0.1, format="csr", random_state=0)
    X.data = X.data.round(6)
    dump_svmlight_file(X, np.arange(250), str(tmp_path / "rows"), zero_based=False)
    # Long rows make the reader parse a chunk in several batches.
    text = (tmp_path / "rows").read_text()
    (tmp_path / "rows").write_text(text.replace(" ", " " * 20_000))
    chunks = list(iter_svmlight(tmp_path / "rows", n_features=40, chunk_size=100))
    assert [part.shape for part, _ in chunks] == [(100, 40), (100, 40), (50, 40)]
    assert (sparse.vstack([part for part, _ in chunks])[:, :30] != X).nnz == 0
    assert_array_equal(np.concatenate([y for _, y in chunks]), np.arange(250))


@pytest.mark.resources
def test_memory_does_not_follow_the_file(tmp_path):
    peaks = []
    for repeats in (300, 300, 3000):
        (tmp_path / "rows").write_text(CLEAN * repeats)
        tracemalloc.start()
        for _ in iter_svmlight(tmp_path / "rows", n_features=4, chunk_size=300):
            pass
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


def test_bad_arguments_are_reported_before_the_first_chunk(tmp_path):
    with pytest.raises(FileNotFoundError):
        iter_svmlight(tmp_path / "absent", n_features=4)
    with pytest.raises(TypeError, match="path"):
        iter_svmlight(3, n_features=4)
    for name, value in [("n_features", 0), ("chunk_size", 0), ("zero_based", "auto")]:
        with pytest.raises(ValueError, match=name):
            iter_svmlight(tmp_path, **{"n_features": 4, name: value})


def plain_parse(text):
    """The format's grammar. Return None for text that breaks it."""
    number = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
    grammar = rf"({number})(?:\s+qid:\S+)?((?:\s+\+?\d+:{number})*)"
    rows, labels = [], []
    for line in re.split("[\r\n]", text):
        if not (line := line.partition("#")[0].strip()):
            continue
        if not (match := re.fullmatch(grammar, line)):
            return None
        pairs = [token.split(":") for token in match[2].split()]
        entries = {int(index): float(value) for index, value in pairs}
        if len(entries) < len(pairs) or not entries.keys() <= {1, 2, 3, 4}:
            return None
        rows.append([entries.get(index, 0) for index in (1, 2, 3, 4)])
        labels.append(float(match[1]))
    return (rows, labels) if np.isfinite([*np.ravel(rows), *labels]).all() else None


PIECES = [*" \t\n\r#:+-.e_,01459x\0é", "", "qid:1 ", "nan", "9" * 12, " 2:3"]
EDITS = st.tuples(
    st.integers(0, len(CLEAN)), st.integers(0, 2), st.sampled_from(PIECES)
)


@given(st.lists(EDITS, min_size=1, max_size=3), st.integers(1, 5))
def test_mutated_text_is_read_right_or_refused(read, edits, chunk_size):
    text = CLEAN
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    if (expected := plain_parse(text)) is not None:
        assert read(text, chunk_size=chunk_size) == expected
    else:
        with pytest.raises(ValueError, match=r"rows.txt, line \d+: "):
            read(text, chunk_size=chunk_size)
