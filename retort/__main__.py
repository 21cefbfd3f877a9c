from retort.cli import app

app(prog_name="retort")
