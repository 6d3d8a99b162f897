from tfwire.cli.main import run

run()
