from framegauge.cli.main import main

main()
