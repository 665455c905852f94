"""The names in the first release's pickles, by their module below ``margrave``.

Every class that such a pickle can hold is listed. A public function is listed once it has moved.
"""

# They are today's classes and functions, by the public module that now exports them.
PUBLIC = {
    "margrave": {
        "estimators.classifier": "Classifier",
        "estimators.graph_labeler": "GraphLabeler",
        "estimators.hmm": "HMM",
        "estimators.multilabel": "MultilabelClassifier",
        "estimators.network.model": "BayesianNetwork",
        "estimators.parser": "DependencyParser",
        "estimators.relations": "EntityRelationExtractor",
        "estimators.structured": "StructuredPredictor",
        "estimators.tagger.training": "SequenceTagger",
        "features.templates": "Templates",
    },
    "margrave.compat": {"compat.crf": "CRF"},
    "margrave.constraints": {"structures.rules.language": "Quantity Rule"},
    "margrave.datasets": {
        "datasets.addresses": "load_addresses",
        "datasets.digits": "make_digit_dates",
        "datasets.dna": "load_dna",
        "datasets.networks": "fetch_network load_yeast",
        "datasets.ocr": "load_ocr",
        "datasets.protein": "load_protein",
        "datasets.ring": "make_ring_hmm",
        "datasets.scene": "load_scene",
    },
    "margrave.formats": {
        "formats.columns": "read_columns",
        "formats.conllu": "read_conllu",
        "formats.crfsuite": "read_crfsuite",
        "formats.libsvm": "read_libsvm",
        "formats.multilabel": "read_multilabel",
        "formats.relations": "read_relations",
        "formats.rows": "read_csv",
        "formats.svmhmm": "read_svmhmm",
        "formats.trees": "read_trees",
    },
    "margrave.results": {
        "compat.log": "LabelScore TrainingLog",
        "compat.tagger": "Info Tagger",
        "estimators.tagger.alternatives": "Scored",
        "estimators.tagger.confidence": "Confidence Span",
        "estimators.tagger.explanation": "Contribution Explanation Explanations",
        "formats.annotations": "Annotation",
        "structures.outside.answer": "Answer",
    },
    "margrave.solvers": {
        "solvers.arow": "AROW",
        "solvers.bcfw": "BCFW",
        "solvers.cutting_plane": "CuttingPlane",
        "solvers.dcd": "DCD",
        "solvers.demi_dcd": "DEMIDCD",
        "solvers.l2sgd": "L2SGD",
        "solvers.lbfgs.solver": "LBFGS",
        "solvers.ms_dcd": "MSDCD",
        "solvers.one_slack": "OneSlack",
        "solvers.parallel_perceptron": "ParallelPerceptron",
        "solvers.passive_aggressive": "PassiveAggressive",
        "solvers.perceptron": "MarginPerceptron Perceptron",
        "solvers.rsd.solver": "RSD",
        "solvers.sgd": "SGD",
    },
}

# They become holders, by the kind of holder.
PRIVATE = {
    "object": {
        "_core.buffers": "Floats Ids Ints Text",
        "_core.weights": "Vectors Weights",
        "estimators.network.variables": "Variable",
        "estimators.tagger.single": "Desks",
        "features.attributes": "AttributeEncoder",
        "features.columns": "ColumnEncoder",
        "features.expansion": "Expansion Join Pattern Plan Source",
        "features.matrices": "MatrixEncoder",
        "features.rows": "Rows",
        "features.symbols": "Alphabets",
        "features.tables": "Layout Table",
        "features.vocabulary": "KeyTable Vocabulary",
        "solvers.arow": "_Run",
        "solvers.averaging": "Average",
        "solvers.l2sgd": "_Run",
        "solvers.lbfgs.solver": "_LBFGSRun",
        "solvers.online": "Iterate",
        "solvers.passive_aggressive": "_Run",
        "solvers.perceptron": "_PerceptronRun",
        "solvers.planes": "Planes",
        "solvers.regularizers": "Distributions",
        "solvers.rsd.points": "Points",
        "solvers.sgd": "_SGDRun",
        "solvers.sparse_sum": "SparseSum",
        "solvers.working_sets": "WorkingSets",
        "structures.moves": "Moves",
        "structures.network.dag": "Dag",
        "structures.rules.rulebook": "Rulebook",
        "structures.user.base": "call",
        "structures.user.joint": "JointAdapter",
        "structures.user.parts": "PartsAdapter",
    },
    "named tuple": {
        "estimators.relation_labels": "RelationLabels",
        "features.tables": "Shape",
        "features.templates": "Macro Template",
        "structures.rules.language": "Logic Range",
    },
    "record": {"_core.records": "_rebuild"},  # called with the record's class and its fields
}

PACKAGES = "estimators.network", "estimators.tagger", "solvers.lbfgs"  # gone, but on the way
