"""The families of models behind one interface, their ensembles, and how these are saved."""
