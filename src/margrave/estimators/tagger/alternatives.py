"""What a tagger says about the outputs that it did not choose."""

from margrave.estimators.tagger.model import ChainModel


class Alternatives(ChainModel):
    pass
