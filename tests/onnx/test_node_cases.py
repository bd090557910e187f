"""The onnx package's own cases, for the operators and dtypes that lodrt covers."""

import contextlib
import functools
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from tests.support.paths import ROOT

import lodrt as lr
from lodrt.onnx import InferenceSession

# What the message of each case that is refused must say.
REFUSED = {
    r"batchnorm_.*training_mode": "BatchNormalization .* training mode",
    r"training_dropout(?!_zero_ratio)": "Dropout .* draws at random",
    r"maxpool_with_argmax": "MaxPool .* output Indices",
    r"conv(transpose)?_3d": "Conv.* three axes",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "AveragePool",
    r"resize.*(cubic|antialias|not_larger|not_smaller|tf_crop)": "Resize .* (has|keeps)",
    r"scatter.*_mean": 'Scatter.* the reduction "mean"',
}


@functools.cache
def covered_cases():
    """Those that get past the check of operators and types. Making them takes some seconds."""
    np.random.seed(0)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    sessions = []
    for case in cases:
        # An expanded case only repeats another, with its operator written out in simpler ones.
        if "_expanded" not in case.name:
            with contextlib.suppress(lr._dense.UnsupportedError):
                sessions.append((case, InferenceSession(case.model.SerializeToString())))
    return sessions


def as_array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def check(case, session):
    for inputs, wanted in case.data_sets:
        names = [port.name for port in case.model.graph.input]
        results = session.run(None, dict(zip(names, map(as_array, inputs), strict=True)))
        for got, want in zip(results, map(as_array, wanted), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=case.rtol, atol=1e-6)
            else:
                np.testing.assert_array_equal(got, want)


def test_each_case_passes_or_is_refused_by_name():
    passed, failures = 0, []
    for case, session in covered_cases():
        reason = next((text for name, text in REFUSED.items() if re.search(name, case.name)), None)
        try:
            with pytest.raises(lr.Error, match=reason) if reason else contextlib.nullcontext():
                check(case, session)
        except (Exception, pytest.fail.Exception) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
        passed += reason is None
    assert not failures, "\n".join(failures)

    total = len(covered_cases())
    assert passed >= 0.9 * total > 700
    page = " ".join((ROOT / "docs/onnx.md").read_text(encoding="utf-8").split())
    if f"onnx {onnx.__version__.rpartition('.')[0]} has" in page:
        assert f"{total} cases for these operators and dtypes, and lodrt passes {passed}" in page
