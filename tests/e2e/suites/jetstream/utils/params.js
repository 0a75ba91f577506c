// JetStream reads its parameters here. The stand-in has none.
