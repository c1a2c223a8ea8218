<people><person><id>43137</id><name script="Latn">Ines Varga</name></person></people>
