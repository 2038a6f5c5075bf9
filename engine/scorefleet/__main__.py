from scorefleet.cli.app import main

main()
