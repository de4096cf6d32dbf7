"""The two models of Madras and Sezer (2009): their maps, recognition and derivations."""
