import os

import torch

# Tests choose for themselves whether the kernels are on.
os.environ.pop("PENEX_TRITON", None)
# Triton reads this when it is imported, which torch and Transformers may do at any time.
os.environ["TRITON_INTERPRET"] = "0" if torch.cuda.is_available() else "1"
# Keras reads this when it is imported, and would otherwise look for TensorFlow.
os.environ.setdefault("KERAS_BACKEND", "torch")
# No test downloads a default network, or finds one that was downloaded before.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=os.devnull)
