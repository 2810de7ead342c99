"""The dashboard. `python app.py` is the same as `cogfit`; a WSGI server can load `app:server`."""

if __name__ == "__main__":
    from cogfit.cli import main

    raise SystemExit(main())

from components.application import create_app

app = create_app()
server = app.server
