from jitcost.cli.app import main

main()
