"""The files of the IAEA's Reference Input Parameter Library."""
