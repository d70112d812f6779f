from pmivec_spark.cli import main

raise SystemExit(main())
