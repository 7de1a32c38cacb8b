from libtrace.cli import main

main(prog_name="libtrace")
