from bestline.cli import main

raise SystemExit(main())
