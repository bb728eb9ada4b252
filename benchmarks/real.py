"""Real data that come with Python's packages, or are computed from what does."""

import ast
import re
import sysconfig
from pathlib import Path

import numpy as np
import scipy
import sklearn
from joblib import Memory
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.text import CountVectorizer

_CACHE = Memory(Path(__file__).parent / ".cache", verbose=0)
_ENCODER = "Xenova/all-MiniLM-L6-v2"


def photographs(n: int = 40_003, side: int = 8) -> np.ndarray:
    """Colour patches of scikit-learn's two photographs, as bytes."""
    images = np.stack(load_sample_images().images)
    windows = np.lib.stride_tricks.sliding_window_view(images, (side, side), axis=(1, 2))
    places = np.random.default_rng(0).integers(windows.shape[:3], size=(n, 3))
    return windows[*places.T].reshape(n, -1)


@_CACHE.cache
def paragraphs() -> list[str]:
    """The prose in the docstrings of Python, NumPy, SciPy and scikit-learn, shuffled."""
    files = [*Path(sysconfig.get_path("stdlib")).glob("*.py")]
    for package in (np, scipy, sklearn):
        files += Path(str(package.__file__)).parent.rglob("*.py")
    found = set()
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                found |= {
                    " ".join(paragraph.split())
                    for paragraph in str(ast.get_docstring(node)).split("\n\n")
                }
    prose = sorted(
        paragraph for paragraph in found if re.match(r"[A-Z]\w*( [a-z,]+){5}", paragraph)
    )
    return [prose[i] for i in np.random.default_rng(0).permutation(len(prose))]


def text_counts() -> scipy.sparse.csr_matrix:
    counter = CountVectorizer(max_features=3001, stop_words="english", dtype=np.float64)
    counts = counter.fit_transform(paragraphs()).sorted_indices()
    return counts[counts.getnnz(axis=1) > 0]


@_CACHE.cache
def embeddings(n: int = 10_007) -> np.ndarray:
    """Of each paragraph's first 24 tokens, by all-MiniLM-L6-v2, which this downloads."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(hf_hub_download(_ENCODER, "tokenizer.json"))
    tokenizer.truncation, tokenizer.padding = Truncation(24), Padding(length=24)
    encode = tokenizer.compile().encode
    encoder, parts = InferenceSession(hf_hub_download(_ENCODER, "onnx/model.onnx")), []
    for texts in np.array_split(np.array(paragraphs()[:n], object), n // 64):
        ids = np.array([encode(text).ids for text in texts], np.int64)
        mask = np.sign(ids)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        parts.append((encoder.run(None, feed)[0] * mask[..., None]).sum(axis=1))
    sums = np.vstack(parts)
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)
