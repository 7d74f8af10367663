name: navwatch
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
