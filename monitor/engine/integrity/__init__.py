"""The integrity monitor. See docs/trust.md.

`track` turns fixes into position increments. Each module of `detectors` tests them and returns a test ratio.
A failed test opens a hypothesis, `state_machine` lists the evidence that ends it, and `bound` gives the
position and the radius over all live hypotheses.

Horizontal vectors are complex numbers: north is the real part, and east is the imaginary part.
"""
