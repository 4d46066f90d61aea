from bestline.cli import run

raise SystemExit(run())
