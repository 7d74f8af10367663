# Lets a west manifest name this repository. The module itself is in firmware_sim/runtime.
name: navwatch
build:
  cmake: firmware_sim/runtime/zephyr
  kconfig: firmware_sim/runtime/zephyr/Kconfig
