"""Dead reckoning without an INS, and its 95% radius from a PP-LSSVM. See docs/coasting.md.

`path` and `instruments` maintain running motion features. `model` maps them to an error growth curve
(`growth`), and `scale` corrects the curve with errors measured on the feed. `outage` propagates one outage,
and `planar_estimator` combines the parts. All use constant memory, and the onboard runtime implements the
same parts in C.

Horizontal vectors are complex numbers, north + i·east, so multiplication rotates and scales them. The caller
projects geodetic positions onto that plane.
"""
