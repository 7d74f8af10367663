from navwatch.monitor.cli.main import run

run()
