"""The checkers. Only this package constructs or alters a proved bound."""
