//! Guided solving: smidge picks the steps and the model fills them in.
