"""The modules of amuletrun. They are not a public interface."""
