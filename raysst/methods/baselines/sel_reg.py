"""Sel-Reg (Kim and Lee 2022): self-training that is penalised for favouring some classes.

The penalty is 1 - the normalised entropy of the mean prediction on pseudo-labeled rows.
"""

from raysst.methods.baselines.self_training import SelfTraining


class SelReg(SelfTraining):
    validates = False
    spread = 1.0
