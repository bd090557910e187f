"""FP8 casts and delayed scaling in NumPy, on ml_dtypes."""

import ml_dtypes
import numpy as np

DTYPES = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
LARGEST = {"e4m3": np.float32(448), "e5m2": np.float32(57344)}


def encode(x, format, scale=1):
    scaled = np.float32(x) * np.float32(scale)
    return np.clip(scaled, -LARGEST[format], LARGEST[format]).astype(DTYPES[format])


def cast(x, format, scale=1):
    return encode(x, format, scale).astype("float32") * (1 / np.float32(scale))


def hard_cases(format):
    """Every finite value of the format, every tie between two, and the float32 next to those."""
    values = np.arange(128, dtype="uint8").view(DTYPES[format]).astype("float32")
    values = values[np.isfinite(values)]
    points = np.concatenate([values, (values[:-1] + values[1:]) / 2])
    near = [np.nextafter(points, np.float32(end)) for end in (0, LARGEST[format])]
    return np.concatenate([points, *near, -points, *map(np.negative, near)])


class Scale:
    """The scale and the history of one tensor."""

    def __init__(self, format, recipe):
        self.format, self.recipe = format, recipe
        self.scale = np.float32(1)
        self.history = np.zeros(recipe.amax_history_len, "float32")

    def cast(self, x):
        self.history[0] = max(self.history[0], np.abs(x).max(initial=0))
        return cast(x, self.format, self.scale)

    def update(self):
        if self.history[0] == 0:
            return
        amax = self.history.max() if self.recipe.amax_compute_algo == "max" else self.history[0]
        self.history = np.roll(self.history, -1)
        self.history[0] = 0
        self.scale = LARGEST[self.format] / amax / np.float32(2**self.recipe.margin)


class Product:
    """x @ weight in FP8, with its gradients, under plain gradient descent."""

    def __init__(self, name, weight, recipe):
        self.name, self.weight = name, weight.copy()
        self.total = np.zeros_like(weight)
        formats = {"input": "e4m3", "weight": "e4m3"}
        formats["gradient"] = "e5m2" if recipe.format == "hybrid" else "e4m3"
        self.scales = {role: Scale(format, recipe) for role, format in formats.items()}

    def forward(self, x):
        return self.scales["input"].cast(x) @ self.scales["weight"].cast(self.weight)

    def backward(self, x, gradient):
        gradient = self.scales["gradient"].cast(gradient)
        self.total += self.scales["input"].cast(x).T @ gradient
        return gradient @ self.scales["weight"].cast(self.weight).T

    def update(self, rate):
        self.weight -= np.float32(rate) * self.total
        self.total[:] = 0
        for scale in self.scales.values():
            scale.update()

    def assert_held_by(self, executor, tolerance):
        """Then it goes on from the executor's values, as a small error could tip a later cast."""
        state, rtol = executor.state_dict(), max(tolerance, 1e-4)
        np.testing.assert_allclose(state[self.name], self.weight, rtol, tolerance)
        self.weight = state[self.name]
        for role, scale in self.scales.items():
            for key in ("scale", "history"):
                name = f"{self.name}.fp8.{role}.{key}"
                np.testing.assert_allclose(state[name], getattr(scale, key), rtol, err_msg=name)
                setattr(scale, key, state[name])
