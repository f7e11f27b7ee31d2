"""Train a Keras model with PENEX. Run it with KERAS_BACKEND=torch or KERAS_BACKEND=jax."""

import keras
import numpy as np

from penex.keras import PENEXLoss

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(4000, 4)).astype("float32")
y = (2 * x[:, :3] + rng.gumbel(size=(4000, 3))).argmax(1)  # drawn from softmax(2 * x[:, :3])

# The last layer gives logits: it has no softmax.
model = keras.Sequential(
    [keras.Input((4,)), keras.layers.Dense(64, activation="relu"), keras.layers.Dense(3)]
)
log_loss = keras.metrics.SparseCategoricalCrossentropy(from_logits=True, name="log_loss")
model.compile(keras.optimizers.Adam(0.01), PENEXLoss(), metrics=[log_loss])
stop = keras.callbacks.EarlyStopping(
    "val_log_loss", mode="min", patience=3, restore_best_weights=True
)
model.fit(x, y, batch_size=400, epochs=20, validation_split=0.2, callbacks=[stop], verbose=0)

x = rng.normal(size=(1000, 4)).astype("float32")
probabilities = keras.ops.softmax(model.predict(x, batch_size=1000, verbose=0))
truth = keras.ops.softmax(2 * x[:, :3])
print(f"mean error of the probabilities {keras.ops.mean(abs(probabilities - truth)):.3f}")
