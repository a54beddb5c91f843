from ldrdeploy.cli import main

main()
