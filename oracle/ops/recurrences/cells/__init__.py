"""What RNN, GRU and LSTM are made of: one step, and its repetition."""
