SELECT change_small();
