"""The two papers' methods: `pip`, `ped` and `antilm`, each with its link, formula, our choices and its code."""
