evaluate=load=train=None
