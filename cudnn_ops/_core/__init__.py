"""The records and checks that every operator is made of. Nothing here touches a GPU."""
