from recordbeam.cli.main import main

main()
