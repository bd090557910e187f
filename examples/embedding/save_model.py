"""Saves the model that sums.c and sums.cc run: a running sum, whose total is a state."""

import sys

import lodrt as lr

with lr.Program() as program:
    start = lr.data("total")
    sums, total = lr.nn.RNN(lambda x, h: (h + x, h + x))(lr.data("x", lod_level=1), start)
lr.save(sys.argv[1], program, lr.Executor(), {"sums": sums}, state={start: total})
