"""What pickles name."""

import io
import pickle


def names_in(data):
    """The module and the name of each of lodrt's classes and functions that a pickle refers to."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(data)).load()
    return {(module, name) for module, name in names if module.startswith("lodrt")}
